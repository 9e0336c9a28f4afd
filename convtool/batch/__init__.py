"""Run one recipe over many inputs.

`plan` settles every job and every output's name before any work. `running` hands the jobs to an executor,
which calls `work.run_task`. That decodes each frame, fits the product to the frame's Z volume, and has the
product compute and write its outputs.
"""
