"""What every route shares: who may call, how a body is read, and how an error is answered."""
