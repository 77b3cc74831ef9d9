"""TV regression: P(u) = ½‖x − Au‖² + μ‖Du‖₁."""
