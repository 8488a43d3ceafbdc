"""What `argand map` can say of a whole history: how known failures were caught, and a page to open anywhere."""
