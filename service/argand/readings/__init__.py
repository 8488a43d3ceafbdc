"""Bytes and files in; readings or rejections out."""
