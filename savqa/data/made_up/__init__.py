"""Made-up data: drawn scenes, a toy detector, and questions about any scene graph."""
