"""A model's versions: their lineage, their trial on canaries, and what an operator can do with them."""
