"""OUTRIDER: counts that are aberrant once the cohort's shared variation is accounted for."""
