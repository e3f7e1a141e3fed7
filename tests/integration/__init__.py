import os

# Tasks also run in the tests' own process, and Google's library reads this once, when it is imported.
os.environ["NO_GCE_CHECK"] = "true"
