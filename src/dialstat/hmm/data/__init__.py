"""From the user's table to the rows that the kernels take."""
