"""Radeon GPU Profiler files, in both of the containers that share the `.rgp` extension."""

B00P_MAGIC = b"B00P"
RDF_MAGIC = b"AMD_RDF "
