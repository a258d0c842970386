"""The self-assembly task of Ampatzis et al. (2009): two s-bots must meet and grip."""
