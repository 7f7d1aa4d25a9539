"""The ADtree of Van Dam, Langkilde-Geary and Ventura (2008), "Adapting ADtrees for High Arity Features"."""
