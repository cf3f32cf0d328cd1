# ruff: noqa: RET505
"""Shipping prices, in cents."""


def shipping_cost(order):
    if order is not None:
        if len(order["items"]) > 0:
            grams = 0
            value = 0
            for item in order["items"]:
                if item["quantity"] > 0:
                    grams = grams + item["grams"] * item["quantity"]
                    value = value + item["cents"] * item["quantity"]
                else:
                    raise ValueError("quantity must be positive")
            if order["zone"] == "home":
                if value >= 5000:
                    cost = 0
                else:
                    if grams > 2000:
                        cost = 400 + 300
                    else:
                        cost = 400
            elif order["zone"] == "europe":
                if grams > 2000:
                    cost = 900 + 300
                else:
                    cost = 900
            elif order["zone"] == "world":
                if grams > 2000:
                    cost = 1500 + 300
                else:
                    cost = 1500
            else:
                raise ValueError("unknown zone")
            if order.get("express"):
                if cost == 0:
                    cost = 500
                else:
                    cost = cost + 500
            return cost
        else:
            return 0
    else:
        return 0
