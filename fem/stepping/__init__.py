"""Load stepping for any `Problem`: Newton's method, stability and accuracy in time."""
