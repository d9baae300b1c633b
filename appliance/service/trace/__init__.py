"""`tandem trace`: what each step of a live chain does to a packet, real or described."""
