"""What every layer uses: checked fields, arrays, scales, and the ways out to text and files."""
