"""Correct a count from quadrats that a person has counted, and say how far it can be trusted."""

from geoppd.audit.estimation import estimate
from geoppd.audit.sampling import sample

audit_sample, audit_estimate = sample, estimate

__all__ = ["estimate", "sample"]
