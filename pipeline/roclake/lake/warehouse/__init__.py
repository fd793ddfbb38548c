"""The warehouse: the views as compacted Apache Iceberg tables, for other query engines."""
