"""Studies: variants × seeds, their shared phases, and what their results add up to.

study      the whole command, from a study file to its page
plan       the file, and the runs that it asks for
resume     which of them the folder holds already
runner     the rest, with `sharing` for common phases, `parallel` for processes and `one_run` for each
results    results.json, to which each run is added
summary    means and differences over seeds, as `rows`, with their `ranking` and their `answer`
page       `tables` and `figures` of those rows, and what each has `left_out`
"""
