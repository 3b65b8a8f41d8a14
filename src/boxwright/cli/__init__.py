"""A thin command line over the verbs."""
