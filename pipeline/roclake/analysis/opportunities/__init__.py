"""What there is to gain.

`window_parts` splits each capture's GPU window into parts that share no time. `gains` takes every
gain from one part, so none is counted twice. `ranking` ranks them over the fleet.
"""
