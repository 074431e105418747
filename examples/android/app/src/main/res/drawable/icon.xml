<?xml version="1.0" encoding="utf-8"?>
<shape xmlns:android="http://schemas.android.com/apk/res/android" android:shape="oval">
    <solid android:color="#8c3b2b" />
    <size android:width="48dp" android:height="48dp" />
</shape>
