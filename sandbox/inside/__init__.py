"""The code that runs in the task's interpreter: standard library only, Python 3.8 or later.

    parent      imports the preloaded modules once, and forks a keeper for each job in flight
      keeper    serves one job at a time: forks it, watches it and clears up after it
        child   confines itself and becomes the job

A fork inherits memory, so a job's files, arguments, output and value never enter the parent's or a
keeper's heap. They travel in anonymous files that the engine makes.
"""
