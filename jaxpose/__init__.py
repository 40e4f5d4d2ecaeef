"""Which way does an object face in a photograph?"""
