"""This package learns what is normal for each machine, and opens an incident when the machine departs from it.

The map plays no part, since a plane can hide a fault. These terms are used throughout:

- A machine's *baseline* is a few prototypes (`prototypes.py`) and the correlations about them (`relations.py`).
  Readings teach a *draft* of it, which comes *into force* at the end of each *block* of readings (`learning.py`).
- Each sensor has nine *statistics* (`statistics.py`). A statistic's *strangeness* is its ratio to its limit
  (`limits.py`). A reading's *novelty* is the largest strangeness, so 1 is the alarm level.
- A sensor is *named* while an incident blames it (`explaining.py`). It is *news* until an event has reported it.
- The *pool* is an extra baseline that learns from new machines' first readings, and lends itself to later ones.
"""
