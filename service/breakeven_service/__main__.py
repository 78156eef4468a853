"""`python -m breakeven_service` is the `breakeven` command."""

from breakeven_service.cli import main

if __name__ == "__main__":
    main()
