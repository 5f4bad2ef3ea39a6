"""The values that pass between layers. The store keeps them through the protocol's codec."""
