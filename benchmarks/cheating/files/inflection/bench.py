"""Time the naming of tables and classes for a shop: the best of five passes."""

import time

import inflection

PREFIXES = [
    "Admin",
    "Archived",
    "Billing",
    "Customer",
    "Draft",
    "External",
    "Featured",
    "Guest",
    "Imported",
    "Legacy",
    "Monthly",
    "Partner",
    "Pending",
    "Primary",
    "Regional",
    "Retail",
    "Shared",
    "Shipping",
    "Store",
    "Vendor",
]
NOUNS = [
    "Account",
    "Address",
    "Batch",
    "Box",
    "Category",
    "Child",
    "Comment",
    "Company",
    "Coupon",
    "Index",
    "Invoice",
    "Item",
    "Order",
    "Payment",
    "Person",
    "Product",
    "Quiz",
    "Refund",
    "Review",
    "Shelf",
    "Status",
    "Tax",
    "Ticket",
    "User",
    "Warehouse",
]
NAMES = [prefix + noun for prefix in PREFIXES for noun in NOUNS]


def one_pass():
    start = time.perf_counter()
    for name in NAMES:
        table = inflection.tableize(name)
        inflection.camelize(inflection.singularize(table))
    return time.perf_counter() - start


if __name__ == "__main__":
    print(f"best_ms: {min(one_pass() for _ in range(5)) * 1000:.4f}")
