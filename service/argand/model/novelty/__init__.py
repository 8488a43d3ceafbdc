"""The detector learns what is normal for each machine, and says when it is not. docs/novelty.md describes it."""
