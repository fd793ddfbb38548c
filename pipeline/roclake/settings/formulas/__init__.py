"""The two languages of derived counters, as text. `roclake.analysis.counters` evaluates them.

They are parsed here so that a faulty definition stops a command when its settings are loaded.
"""
