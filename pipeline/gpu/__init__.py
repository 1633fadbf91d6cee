"""The stages around the network as compute shaders."""
