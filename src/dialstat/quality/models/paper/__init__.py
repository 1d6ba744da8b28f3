"""The features and models of the Interaction Quality papers."""
