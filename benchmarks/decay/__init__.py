"""Workspace decay: does the next brief say what has gone wrong with the picture, and only that?

It plays 2 seeds of 70 days for 3 customers. A third of the days have one of 24 faults, which cover every kind of gap.
The rest are of 20 healthy kinds, most of which resemble a fault: the agent edits its own files, resumes after an
approval, or works beside another worker. The oracle is the injector's own record, and a fault counts as reported if a
gap names its key or path.
"""
