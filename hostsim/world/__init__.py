"""The arena, bodies and sensors, and the step loop that connects them to firmware and radio.

Every robot senses and steers from the previous step's state, with IEEE operations only, so the
result depends on neither the thread count nor the vector width.
"""
