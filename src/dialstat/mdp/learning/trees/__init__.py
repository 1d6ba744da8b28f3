"""`policy_tree`: inputs go in `_bins`, actions get `_scores`, and `_search` grows the tree."""
