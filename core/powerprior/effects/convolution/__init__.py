"""The integrals behind a contrast of two independent arms."""
