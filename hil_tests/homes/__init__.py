"""`home-energy` on the bench: its rivals, its scores, and how its policy is made."""
