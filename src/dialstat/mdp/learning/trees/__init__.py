"""`policy_tree`: inputs are put in `_bins`, actions get `_scores`, and `_search` grows the tree."""
