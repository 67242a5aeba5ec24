"""The PyTorch backend. It stages under `torch.export`, by cutting subgraphs out of the graph being traced."""
