"""The tasks' kernels. `kinswarm.hostsim.tasks` has their specifications."""
