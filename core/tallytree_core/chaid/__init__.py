"""CHAID trees, grown level by level.

After `planning` has made the `plan`, each level goes through `mapping`, the `shuffle`, `reducing` and `growing`.
The other files here are shared by those steps. A `frontier` goes to the mappers, and `offers` come from the reducers.
"""
