"""Taking one material point along a path of loading."""
