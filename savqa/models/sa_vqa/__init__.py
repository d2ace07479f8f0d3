"""SA-VQA (Xiong et al.)."""

STREAMS = ("visual", "semantic", "joint", "question")  # Exp. 3's joint stream holds both graphs.
