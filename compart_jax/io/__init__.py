"""Files and their formats, on a disk or in a bucket, and the command line. Imports no JAX."""
