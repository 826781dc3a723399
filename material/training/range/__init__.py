"""The training range: what is measured of a history, and the limits that data sets."""
