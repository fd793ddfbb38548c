"""The lake's data model: views and their columns, manifests, facts and labels."""
