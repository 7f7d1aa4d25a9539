"""The dynamic ADtree of Van Dam, Langkilde-Geary and Ventura (2008). Start with tree.py."""
