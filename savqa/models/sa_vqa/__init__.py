"""SA-VQA (Xiong et al.)."""
