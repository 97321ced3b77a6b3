"""What a runtime needs beside the tensors."""
