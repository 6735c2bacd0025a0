"""Rules about storage, the host, cooling, drift, posture and the cloud."""
