"""Each family's log-densities and sufficient statistics, over tiles of rows."""
