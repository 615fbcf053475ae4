"""Work over wires: plants behind real protocols, the demo, fault scenarios, and checks against other projects."""
