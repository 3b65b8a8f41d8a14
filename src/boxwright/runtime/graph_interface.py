"""The tensor names of an exported file. Files in users' hands have them, so they can never change."""

PICTURES = "pictures"  # the input: (N, H, W, 3) RGB uint8, of any size
PROPOSALS = "proposals"  # a second input of some: (N, R, 4) in the pictures' pixels
CANDIDATE_BOXES = "candidate_boxes"  # (N, A, 4) in the input's pixels, clipped to it
CANDIDATE_SCORES = "candidate_scores"  # (N, A, C)

# Inside the graph, the bare network runs from SCALED to SCALED_BOXES and CANDIDATE_SCORES.
SCALED = "scaled"  # the pictures with their longer side at the card's size
SCALED_PROPOSALS = "scaled_proposals"
SCALED_BOXES = "scaled_boxes"  # in those pixels, not clipped
