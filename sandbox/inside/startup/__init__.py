"""On PYTHONPATH under the Landlock back end, so that every Python in a job loads `sitecustomize`."""
