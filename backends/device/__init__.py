"""Driving a wgpu device: adapters, steps, transfers and jobs. Knows nothing of networks."""
